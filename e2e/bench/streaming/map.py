"""For each line: its first word, and how many words it has."""
import sys

for line in sys.stdin:
    words = line.split()
    sys.stdout.write(f"{words[0]}\t{len(words)}\n")
