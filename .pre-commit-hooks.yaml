- id: gradguard
  name: gradguard
  description: Finds the in-place writes that break PyTorch's backward pass
  entry: gradguard check --force-exclude
  language: python
  types_or: [python, jupyter]
  # One process sees all the files, so a finding that spans several is reported once.
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
