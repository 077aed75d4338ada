"""The data that nodes exchange and runs store."""
