"""A local language model, served by llama.cpp in a process of its own."""
