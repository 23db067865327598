"""What an array is: its device, its dtype and its checked description. Knows no driver and no protocol."""
