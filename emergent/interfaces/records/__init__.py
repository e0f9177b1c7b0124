"""The data records that components exchange."""
