<?xml version="1.0"?>
<!-- A 7-joint arm with the proportions of a KUKA LBR iiwa. Lengths and inertias are the figures in
     PyBullet's kuka_iiwa model (Robert Krug and Todor Stoyanov, Örebro University). -->
<robot name="arm">
  <link name="link0"/>

  <joint name="joint1" type="revolute">
    <parent link="link0"/>
    <child link="link1"/>
    <origin xyz="0 0 0.1575" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.96" upper="2.96" effort="176" velocity="1.71"/>
    <dynamics damping="0.5"/>
  </joint>
  <link name="link1">
    <inertial>
      <origin xyz="0 -0.03 0.12"/>
      <mass value="4"/>
      <inertia ixx="0.1" iyy="0.09" izz="0.02" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint2" type="revolute">
    <parent link="link1"/>
    <child link="link2"/>
    <origin xyz="0 0 0.2025" rpy="1.5707963267949 0 3.1415926535898"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.09" upper="2.09" effort="176" velocity="1.71"/>
    <dynamics damping="0.5"/>
  </joint>
  <link name="link2">
    <inertial>
      <origin xyz="0.0003 0.059 0.042"/>
      <mass value="4"/>
      <inertia ixx="0.05" iyy="0.018" izz="0.044" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint3" type="revolute">
    <parent link="link2"/>
    <child link="link3"/>
    <origin xyz="0 0.2045 0" rpy="1.5707963267949 0 3.1415926535898"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.96" upper="2.96" effort="110" velocity="1.75"/>
    <dynamics damping="0.5"/>
  </joint>
  <link name="link3">
    <inertial>
      <origin xyz="0 0.03 0.13"/>
      <mass value="3"/>
      <inertia ixx="0.08" iyy="0.075" izz="0.01" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint4" type="revolute">
    <parent link="link3"/>
    <child link="link4"/>
    <origin xyz="0 0 0.2155" rpy="1.5707963267949 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.09" upper="2.09" effort="110" velocity="2.27"/>
    <dynamics damping="0.5"/>
  </joint>
  <link name="link4">
    <inertial>
      <origin xyz="0 0.067 0.034"/>
      <mass value="2.7"/>
      <inertia ixx="0.03" iyy="0.01" izz="0.029" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint5" type="revolute">
    <parent link="link4"/>
    <child link="link5"/>
    <origin xyz="0 0.1845 0" rpy="-1.5707963267949 3.1415926535898 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.96" upper="2.96" effort="110" velocity="2.44"/>
    <dynamics damping="0.5"/>
  </joint>
  <link name="link5">
    <inertial>
      <origin xyz="0.0001 0.021 0.076"/>
      <mass value="1.7"/>
      <inertia ixx="0.02" iyy="0.018" izz="0.005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint6" type="revolute">
    <parent link="link5"/>
    <child link="link6"/>
    <origin xyz="0 0 0.2155" rpy="1.5707963267949 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.09" upper="2.09" effort="40" velocity="3.14"/>
    <dynamics damping="0.5"/>
  </joint>
  <link name="link6">
    <inertial>
      <origin xyz="0 0.0006 0.0004"/>
      <mass value="1.8"/>
      <inertia ixx="0.005" iyy="0.0036" izz="0.0047" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint7" type="revolute">
    <parent link="link6"/>
    <child link="link7"/>
    <origin xyz="0 0.081 0" rpy="-1.5707963267949 3.1415926535898 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.05" upper="3.05" effort="40" velocity="3.14"/>
    <dynamics damping="0.5"/>
  </joint>
  <link name="link7">
    <inertial>
      <origin xyz="0 0 0.02"/>
      <mass value="0.3"/>
      <inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
</robot>
