taps: [encoder.0, encoder.2]
penalty: square
