<?xml version="1.0" encoding="UTF-8"?>
<!-- Receive by UDP alone. A process that is killed can leave its shared-memory port locked, and
     whoever writes to that port next, such as the guard, is then held up for seconds. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="robot_learning" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator><udpv4/></locator>
      </defaultUnicastLocatorList>
    </rtps>
  </participant>
</profiles>
