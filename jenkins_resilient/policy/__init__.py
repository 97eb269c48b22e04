"""Decisions on plain values. Nothing here touches a process, a file, the network or the clock."""
