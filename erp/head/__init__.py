"""Sensor positions on the template head."""
