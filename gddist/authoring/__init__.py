"""Help with writing a job: a first one for a table, the plan of one, and its JSON Schema."""
