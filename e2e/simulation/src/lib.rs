//! A deterministic simulation of HDFS: whole daemons and our client, as they ship.
