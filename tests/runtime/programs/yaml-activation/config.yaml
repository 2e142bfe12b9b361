width: 12
depth: 3
activation: Tanh
shortcut_scale: 0.5
