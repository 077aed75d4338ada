"""A mechanism in PyBullet, seen through its coordinates."""

import numpy as np

from robot_learning.arrays import Array
from robot_learning.robots.mechanism import Mass, Mechanism
from robot_learning.simulation import bullet
from robot_learning.simulation.bullet import pybullet
from robot_learning.simulation.urdf import extended, principal_axes, rotor_name, write_urdf

NO_PAYLOAD = Mass(0.0, np.zeros(3), np.zeros((3, 3)))


class Linkage:
    """Loads a mechanism with no motors, damping or friction, and its mimic joints geared."""

    def __init__(
        self,
        client: int,
        mechanism: Mechanism,
        payload: Mass = NO_PAYLOAD,
        rotors: Array | None = None,
    ) -> None:
        n = len(mechanism.coordinates)
        joints, masses = extended(mechanism, payload, np.zeros(n) if rotors is None else rotors)
        self.client = client
        self.body = body = bullet.load(client, write_urdf(mechanism.root, joints, masses), fixed_base=True)
        index, self._links = {}, {}
        for i in range(pybullet.getNumJoints(body, client)):
            info = pybullet.getJointInfo(body, i, client)
            index[info[1].decode()], mass = i, masses.get(info[12].decode(), NO_PAYLOAD)
            self._links[info[12].decode()] = i
            moments = principal_axes(mass)[0].tolist()
            pybullet.changeDynamics(body, i, mass=mass.mass, localInertiaDiagonal=moments, physicsClientId=client)
        self.leaders = [index[joint.name] for joint in mechanism.coordinates]

        couplings = {
            index[j.name]: (j.coordinate, j.multiplier, j.offset) for j in mechanism.joints if j.kind != "fixed"
        }
        couplings |= {index[rotor_name(i)]: (i, 1.0, 0.0) for i in range(n) if rotor_name(i) in index}
        self._moving = sorted(couplings)
        self._gearing = np.zeros((len(couplings), n))
        self._offsets = np.array([couplings[joint][2] for joint in self._moving])
        for row, joint in enumerate(self._moving):
            coordinate, multiplier, _ = couplings[joint]
            self._gearing[row, coordinate] = multiplier
            pybullet.setJointMotorControl2(body, joint, pybullet.VELOCITY_CONTROL, force=0, physicsClientId=client)
            if joint not in self.leaders:
                frames = [1, 0, 0], [0, 0, 0], [0, 0, 0]
                gear = pybullet.createConstraint(
                    body, joint, body, self.leaders[coordinate], pybullet.JOINT_GEAR, *frames, physicsClientId=client
                )
                pybullet.changeConstraint(gear, gearRatio=-multiplier, maxForce=1e9, physicsClientId=client)

    def place(self, state: Array) -> None:
        """Set the positions and velocities."""
        q, v = np.split(state, 2)
        for joint, position, speed in zip(
            self._moving, self._gearing @ q + self._offsets, self._gearing @ v, strict=True
        ):
            pybullet.resetJointState(self.body, joint, position, speed, self.client)

    def state(self) -> Array:
        """Return the positions and velocities."""
        joints = pybullet.getJointStates(self.body, self.leaders, self.client)
        return np.array([joint[0] for joint in joints] + [joint[1] for joint in joints])

    def frame(self, link: str) -> tuple[Array, Array, Array, Array]:
        """Return a link's position, quaternion, velocity and angular velocity. PyBullet's velocity is of its centre."""
        if link not in self._links:
            return np.zeros(3), np.eye(4)[3], np.zeros(3), np.zeros(3)
        state = pybullet.getLinkState(self.body, self._links[link], True, True, self.client)
        centre, _, _, _, position, quaternion, velocity, spin = map(np.array, state)
        return position, quaternion, velocity + np.cross(spin, position - centre), spin

    def mass_matrix(self, q: Array) -> Array:
        matrix = pybullet.calculateMassMatrix(
            self.body, (self._gearing @ q + self._offsets).tolist(), physicsClientId=self.client
        )
        return self._gearing.T @ np.array(matrix) @ self._gearing

    def gravity(self, q: Array) -> Array:
        """Return the efforts that hold the pose."""
        positions, rest = (self._gearing @ q + self._offsets).tolist(), [0.0] * len(self._moving)
        return self._gearing.T @ pybullet.calculateInverseDynamics(
            self.body, positions, rest, rest, physicsClientId=self.client
        )
