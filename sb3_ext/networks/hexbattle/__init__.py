"""The networks that read the hex battle's observation."""
