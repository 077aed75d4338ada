"""Pieces of URDF text for the plants that have no URDF of the user's."""

from collections.abc import Sequence

from robot_learning.robots.mechanism import words


def box(size: Sequence[float], at: Sequence[float] = (0, 0, 0)) -> str:
    """Return a box that is drawn and touches nothing."""
    return f'<visual><origin xyz="{words(at)}"/><geometry><box size="{words(size)}"/></geometry></visual>\n'


def ball(radius: float, solid: bool = False) -> str:
    """Return a sphere that is drawn, and if `solid` makes contact."""
    shape = f'<geometry><sphere radius="{float(radius)!r}"/></geometry>'
    return f"<visual>{shape}</visual>\n" + f"<collision>{shape}</collision>\n" * solid


def link(
    name: str, mass: float, moments: Sequence[float], shapes: str = "", centre: Sequence[float] = (0, 0, 0)
) -> str:
    """Return a link with its principal moments along its axes."""
    xx, yy, zz = (repr(float(moment)) for moment in moments)
    inertia = f'<inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0" ixz="0" iyz="0"/>'
    inertial = f'<inertial><origin xyz="{words(centre)}"/><mass value="{float(mass)!r}"/>\n{inertia}</inertial>'
    return f'<link name="{name}">\n{inertial}\n{shapes}</link>\n'


def joint(parent: str, child: str, axis: Sequence[float], at: Sequence[float] = (0, 0, 0), slides: bool = False) -> str:
    """Return a joint without limits, named as its child."""
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    frame = (
        f'<origin xyz="{words(at)}"/><axis xyz="{words(axis)}"/><limit lower="1" upper="-1" effort="0" velocity="0"/>'
    )
    return f'<joint name="{child}" type="{"prismatic" if slides else "continuous"}">\n{ends}\n{frame}</joint>\n'


def robot(*parts: str) -> bytes:
    """Return the URDF."""
    return f'<robot name="plant">\n{"".join(parts)}</robot>\n'.encode()
