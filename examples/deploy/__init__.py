"""A model that is saved in Python and run by a C++ program. See docs/deployment.md."""
