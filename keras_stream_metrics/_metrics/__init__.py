"""The Keras metric classes."""
