from trees import TreeEncoder

encoder = TreeEncoder()
for sentence in [((1, 2), 3), (4, (5, 6, 7))]:
    encoder(sentence).norm().backward()
