<?xml version="1.0"?>
<!-- A Franka Research 3 with its hand closed, without shapes. The names and figures are those of Franka Robotics'
     franka_description; the hand's mass is in the last link. -->
<robot name="franka">
  <link name="fr3_link0"/>

  <joint name="fr3_joint1" type="revolute">
    <parent link="fr3_link0"/>
    <child link="fr3_link1"/>
    <origin xyz="0 0 0.333" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.7437" upper="2.7437" effort="87" velocity="2.62"/>
    <dynamics damping="0.003" friction="0.2"/>
  </joint>
  <link name="fr3_link1">
    <inertial>
      <origin xyz="4.128e-07 -0.01813 -0.0386"/>
      <mass value="2.927"/>
      <inertia ixx="0.02393" iyy="0.02248" izz="0.00635" ixy="1.332e-05" ixz="-0.000114" iyz="-0.001995"/>
    </inertial>
  </link>

  <joint name="fr3_joint2" type="revolute">
    <parent link="fr3_link1"/>
    <child link="fr3_link2"/>
    <origin xyz="0 0 0" rpy="-1.570796326795 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.7837" upper="1.7837" effort="87" velocity="2.62"/>
    <dynamics damping="0.003" friction="0.2"/>
  </joint>
  <link name="fr3_link2">
    <inertial>
      <origin xyz="0.003183 -0.07432 0.008815"/>
      <mass value="2.936"/>
      <inertia ixx="0.04194" iyy="0.02515" izz="0.0617" ixy="0.0002026" ixz="0.004078" iyz="-0.004225"/>
    </inertial>
  </link>

  <joint name="fr3_joint3" type="revolute">
    <parent link="fr3_link2"/>
    <child link="fr3_link3"/>
    <origin xyz="0 -0.316 0" rpy="1.570796326795 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9007" upper="2.9007" effort="87" velocity="2.62"/>
    <dynamics damping="0.003" friction="0.2"/>
  </joint>
  <link name="fr3_link3">
    <inertial>
      <origin xyz="0.0407 -0.00482 -0.02897"/>
      <mass value="2.245"/>
      <inertia ixx="0.0241" iyy="0.01974" izz="0.01904" ixy="0.002405" ixz="-0.002856" iyz="-0.002104"/>
    </inertial>
  </link>

  <joint name="fr3_joint4" type="revolute">
    <parent link="fr3_link3"/>
    <child link="fr3_link4"/>
    <origin xyz="0.0825 0 0" rpy="1.570796326795 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0421" upper="-0.1518" effort="87" velocity="2.62"/>
    <dynamics damping="0.003" friction="0.2"/>
  </joint>
  <link name="fr3_link4">
    <inertial>
      <origin xyz="-0.04591 0.06305 -0.008519"/>
      <mass value="2.616"/>
      <inertia ixx="0.03453" iyy="0.02888" izz="0.04125" ixy="0.01323" ixz="0.01015" iyz="-0.0009763"/>
    </inertial>
  </link>

  <joint name="fr3_joint5" type="revolute">
    <parent link="fr3_link4"/>
    <child link="fr3_link5"/>
    <origin xyz="-0.0825 0.384 0" rpy="-1.570796326795 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.8065" upper="2.8065" effort="12" velocity="5.26"/>
    <dynamics damping="0.003" friction="0.2"/>
  </joint>
  <link name="fr3_link5">
    <inertial>
      <origin xyz="-0.001604 0.02925 -0.0973"/>
      <mass value="2.327"/>
      <inertia ixx="0.05161" iyy="0.04788" izz="0.01642" ixy="-0.005715" ixz="-0.003567" iyz="0.01067"/>
    </inertial>
  </link>

  <joint name="fr3_joint6" type="revolute">
    <parent link="fr3_link5"/>
    <child link="fr3_link6"/>
    <origin xyz="0 0 0" rpy="1.570796326795 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="0.5445" upper="4.5169" effort="12" velocity="4.18"/>
    <dynamics damping="0.003" friction="0.2"/>
  </joint>
  <link name="fr3_link6">
    <inertial>
      <origin xyz="0.05971 -0.04103 -0.01017"/>
      <mass value="1.817"/>
      <inertia ixx="0.005412" iyy="0.01406" izz="0.01608" ixy="0.006193" ixz="0.001422" iyz="-0.001314"/>
    </inertial>
  </link>

  <joint name="fr3_joint7" type="revolute">
    <parent link="fr3_link6"/>
    <child link="fr3_link7"/>
    <origin xyz="0.088 0 0" rpy="1.570796326795 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0159" upper="3.0159" effort="12" velocity="5.26"/>
    <dynamics damping="0.003" friction="0.2"/>
  </joint>
  <link name="fr3_link7">
    <inertial>
      <origin xyz="0.006219 0.008166 0.06296"/>
      <mass value="1.34"/>
      <inertia ixx="0.008891" iyy="0.00886" izz="0.001828" ixy="-0.000814" ixz="-9.996e-05" iyz="0.0001432"/>
    </inertial>
  </link>

  <joint name="tool_joint" type="fixed">
    <parent link="fr3_link7"/>
    <child link="fr3_hand_tcp"/>
    <origin xyz="0 0 0.2104" rpy="0 0 -0.785398163397"/>
  </joint>
  <link name="fr3_hand_tcp"/>
</robot>
