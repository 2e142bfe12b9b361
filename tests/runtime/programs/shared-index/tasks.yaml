losses:
  - objectives.NextItem
  - objectives.Popularity
