"""The user's own tables. A file goes through cells → layout → columns → building → stored."""
