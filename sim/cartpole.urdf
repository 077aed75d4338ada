<?xml version="1.0"?>
<!-- MC-PILCO's cart-pole: a 0.5 kg cart, and a uniform rod of 0.5 kg and 0.5 m that hangs at zero. -->
<robot name="cartpole">
  <link name="rail"/>
  <joint name="cart" type="prismatic">
    <parent link="rail"/>
    <child link="cart"/>
    <origin xyz="0 0 0.8"/>
    <axis xyz="1 0 0"/>
    <limit lower="-2.5" upper="2.5" effort="10" velocity="10"/>
    <dynamics damping="0.1"/>
  </joint>
  <link name="cart">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="pole" type="continuous">
    <parent link="cart"/>
    <child link="pole"/>
    <axis xyz="0 -1 0"/>
  </joint>
  <link name="pole">
    <inertial>
      <origin xyz="0 0 -0.25"/>
      <mass value="0.5"/>
      <inertia ixx="0.010416666666666666" iyy="0.010416666666666666" izz="0.00001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="tip" type="fixed">
    <parent link="pole"/>
    <child link="tip"/>
    <origin xyz="0 0 -0.5"/>
  </joint>
  <link name="tip"/>
</robot>
