"""Puts two pipelines through one picture, and says where and why they depart."""
