<robot name="tree">
  <link name="base" />
  <link name="trunk">
    <inertial><origin xyz="0.02 -0.01 0.15" rpy="0.3 -0.2 0.5" /><mass value="3" />
      <inertia ixx="0.05" ixy="0.004" ixz="-0.003" iyy="0.06" iyz="0.002" izz="0.03" /></inertial>
    <visual><geometry><mesh filename="package://absent/trunk.stl" /></geometry></visual>
  </link>
  <link name="bracket" />
  <link name="slider">
    <inertial><origin xyz="0.1 0 0.02" /><mass value="1" />
      <inertia ixx="0.004" ixy="0" ixz="0" iyy="0.01" iyz="0" izz="0.01" /></inertial>
  </link>
  <link name="upper">
    <inertial><origin xyz="0 0.12 0" rpy="0 1.1 0" /><mass value="1.2" />
      <inertia ixx="0.012" ixy="0" ixz="0.001" iyy="0.003" iyz="0" izz="0.011" /></inertial>
  </link>
  <link name="lower">
    <inertial><origin xyz="0 0.1 0.01" /><mass value="0.6" />
      <inertia ixx="0.005" ixy="0" ixz="0" iyy="0.001" iyz="0" izz="0.005" /></inertial>
  </link>
  <link name="tip">
    <inertial><mass value="0.2" /><inertia ixx="0.0002" ixy="0" ixz="0" iyy="0.0002" iyz="0" izz="0.0002" /></inertial>
  </link>
  <joint name="turn" type="continuous">
    <parent link="base" /><child link="trunk" /><origin xyz="0 0 0.1" /><axis xyz="0 0 1" />
    <limit effort="80" velocity="4" />
  </joint>
  <joint name="mount" type="fixed">
    <parent link="trunk" /><child link="bracket" /><origin xyz="0.05 0 0.3" rpy="1.57079632679 0 0.4" />
  </joint>
  <joint name="slide" type="prismatic">
    <parent link="bracket" /><child link="slider" /><origin xyz="0.1 0 0" rpy="0 0.3 0" /><axis xyz="1 0.5 0" />
    <limit lower="-0.2" upper="0.3" effort="100" velocity="1" />
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="trunk" /><child link="upper" /><origin xyz="0 0.1 0.25" rpy="0 1.57079632679 0" /><axis xyz="0 0 -1" />
    <limit lower="-2" upper="2" effort="50" velocity="4" />
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper" /><child link="lower" /><origin xyz="0 0.25 0" /><axis xyz="0.6 0 0.8" />
    <limit lower="0.2" upper="2.5" effort="20" velocity="4" />
  </joint>
  <joint name="flange" type="fixed">
    <parent link="lower" /><child link="tip" /><origin xyz="0 0.2 0" />
  </joint>
  <gazebo reference="tip"><material>Red</material></gazebo>
  <ros2_control name="driver" type="system"><joint name="turn" /></ros2_control>
</robot>