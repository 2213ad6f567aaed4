"""Requests that capsift sends itself: replays and downloads."""
