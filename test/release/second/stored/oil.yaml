image: oil.png
resolution: 0.25
origin: [0.2, -0.5, 0.0]
