"""A match as one web page: its pictures, its charts, and what the agent made of each decision."""
