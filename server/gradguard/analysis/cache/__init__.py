"""Results kept on disk, each with the facts about the project's files that it rests on."""
