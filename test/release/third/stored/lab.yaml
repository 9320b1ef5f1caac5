map: room
expect: {reach: [2, 0.3], within: 20, collisions: 0}
