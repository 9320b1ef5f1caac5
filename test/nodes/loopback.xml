<!-- Fast DDS sends the topics over UDP on this machine, instead of through shared memory. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="loopback" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
      </defaultUnicastLocatorList>
    </rtps>
  </participant>
</profiles>
