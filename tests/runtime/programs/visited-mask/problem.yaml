stops: 6
masking: masked_fill
