# What nav2.launch.py adds to the displays of world.rviz. The particles need Nav2's RViz plugins.
- Class: rviz_default_plugins/Map
  Name: Nav2's global costmap
  Enabled: true
  Alpha: 0.12
  Color Scheme: costmap
  Topic: {Value: global_costmap/costmap, Durability Policy: Transient Local}
- Class: rviz_default_plugins/Map
  Name: Nav2's local costmap
  Enabled: true
  Alpha: 0.3
  Color Scheme: costmap
  Topic: {Value: local_costmap/costmap, Durability Policy: Transient Local}
- Class: nav2_rviz_plugins/ParticleCloud
  Name: AMCL's particles (black)
  Enabled: true
  Color: 40; 40; 40
  Topic: {Value: particle_cloud, Reliability Policy: Best Effort}
