"""The user's project as data: files, imports, facts from each definition's tree, launches."""
