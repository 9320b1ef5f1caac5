<!-- Fast DDS sends the topics over UDP on this machine, instead of through shared memory. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="loopback" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
      </defaultUnicastLocatorList>
    </rtps>
  </participant>
  <!-- A service drops its reply if it hasn't discovered a new client in time, by default 0.1 s. -->
  <data_writer profile_name="service">
    <qos><reliability>
      <kind>RELIABLE</kind>
      <max_blocking_time><sec>10</sec></max_blocking_time>
    </reliability></qos>
  </data_writer>
</profiles>
