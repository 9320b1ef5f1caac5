# Rooms and a loop of corridor in 10 x 8 m, for Nav2 and SLAM.
image: office.png
resolution: 0.05
origin: [-2.25, -2.25, 0.0]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
