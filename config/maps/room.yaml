# A room of 6 x 5 m with some furniture. The square fits at the origin.
image: room.png
resolution: 0.05
origin: [-2.25, -2.25, 0.0]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
