waypoints:
  - {x: 0.4, y: 0}
  - {x: 0.4, y: 0.3, yaw_deg: 90}
