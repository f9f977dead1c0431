"""The Arduino Nano 33 BLE."""
