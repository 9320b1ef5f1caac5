image: hall.pgm
resolution: 0.1
origin: [-0.8, -1.6, 0.2]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
