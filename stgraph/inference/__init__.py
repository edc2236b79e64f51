"""Prediction on new clips, long recordings and live streams, and export."""
