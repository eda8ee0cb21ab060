//! The shell's verbs, and its help.

use std::process::ExitCode;

use super::{shell::Failure, words::Words};

use howdah_runtime::{remark, remark_inline};

/// A name, its arguments, and what it does.
pub type Verb = (&'static str, &'static str, &'static str);

/// Each with the verb and the flag that it stands for.
pub const OLD_SPELLINGS: [(&str, &str, &str); 3] =
    [("dus", "du", "-s"), ("lsr", "ls", "-R"), ("rmr", "rm", "-r")];

const PUT: &str = "[-f] [-p] [-l] [-d] [-t <threads>] [-q <queue size>] <localsrc> ... <dst>";
const GET: &str =
    "[-f] [-p] [-crc] [-ignoreCrc] [-t <threads>] [-q <queue size>] <src> ... <localdst>";

#[rustfmt::skip]
pub const VERBS: &[Verb] = &[
    ("appendToFile", "[-n] <localsrc> ... <dst>", "Appends local files, or standard input for -, to a file, which is made if it is missing. -n starts a new block."),
    ("cat", "[-ignoreCrc] <src> ...", "Prints files. -ignoreCrc prints even bytes that fail their checksums."),
    ("checksum", "[-v] <src> ...", "Prints the checksums of files, in the mode of dfs.checksum.combine.mode. -v adds the block size."),
    ("chgrp", "[-R] GROUP PATH...", "Changes the group."),
    ("chmod", "[-R] <MODE[,MODE]... | OCTALMODE> PATH...", "Changes permissions. A MODE is as in u+x or go=rX, and t is the sticky bit."),
    ("chown", "[-R] [OWNER][:[GROUP]] PATH...", "Changes the owner, the group or both."),
    ("concat", "<target path> <src path> <src path> ...", "Moves the blocks of files in the target's directory to its end."),
    ("copyFromLocal", PUT, "The same as -put."),
    ("copyToLocal", GET, "The same as -get."),
    ("count", "[-q] [-h] [-v] [-t [<storage type>]] [-u] [-x] [-e] [-s] <path> ...", "Counts directories, files and bytes. -q adds quotas, -u shows only them, -t shows them by storage type, -v adds a header, -x leaves out snapshots, -s counts them apart, -e adds the erasure coding policy."),
    ("cp", "[-f] [-p | -p[topax]] [-d] [-t <threads>] [-q <queue size>] <src> ... <dst>", "Copies files and directories. -p keeps times, owners and permissions, or those named: a for ACLs, x for extended attributes. The other flags are -put's."),
    ("createSnapshot", "<snapshotDir> [<snapshotName>]", "Takes a snapshot."),
    ("deleteSnapshot", "<snapshotDir> <snapshotName>", "Deletes a snapshot."),
    ("df", "[-h] [<path> ...]", "Shows the capacity, used and free space."),
    ("du", "[-s] [-h] [-v] [-x] <path> ...", "Shows the size of each entry, and its size with replicas. -s gives totals, -v adds a header, -x leaves out snapshots."),
    ("expunge", "[-immediate] [-fs <path>]", "Makes a checkpoint of your trash and deletes the checkpoints that are due. -immediate empties it."),
    ("find", "<path> ... <expression> ...", "Prints the paths that pass each of -name PATTERN and -iname PATTERN. -print0 ends each with a NUL."),
    ("get", GET, "Copies files and directories to the local disk. -crc also writes Hadoop's local checksum files. The other flags are -put's and -cat's."),
    ("getfacl", "[-R] <path>", "Shows ACLs."),
    ("getfattr", "[-R] {-n name | -d} [-e en] <path>", "Shows one extended attribute, or with -d all, as text, hex or base64."),
    ("getmerge", "[-nl] [-skip-empty-file] <src> <localdst>", "Joins files into one local file, in order of name. -nl ends each with a newline."),
    ("head", "<file>", "Prints the first kilobyte of a file."),
    ("ls", "[-C] [-d] [-h] [-q] [-R] [-t] [-S] [-r] [-u] [-e] [<path> ...]", "Lists files. -C prints only paths, -d directories themselves, -q a ? for what cannot be printed, -u access times, -e erasure coding policies. -t sorts by time, -S by size, and -r reverses."),
    ("mkdir", "[-p] <path> ...", "Makes directories. -p makes their parents, and accepts those that exist."),
    ("moveFromLocal", "[-f] [-p] [-l] [-d] <localsrc> ... <dst>", "Like -put, and deletes each source once it is stored."),
    ("moveToLocal", "<src> <localdst>", "Not implemented, as in Hadoop."),
    ("mv", "<src> ... <dst>", "Moves files and directories within a namespace."),
    ("put", PUT, "Copies local files and directories, or standard input for -. -f overwrites, -p keeps times, owners and permissions, -l keeps one replica, -d writes under the final name, -t sets how many files travel at once (16). -q has no effect."),
    ("renameSnapshot", "<snapshotDir> <oldName> <newName>", "Renames a snapshot."),
    ("rm", "[-f] [-r|-R] [-skipTrash] [-safely] <src> ...", "Moves files to the trash. -r takes directories, -f accepts missing paths, -skipTrash deletes at once, and -safely asks first if that is over 100 files."),
    ("rmdir", "[--ignore-fail-on-non-empty] <dir> ...", "Deletes empty directories."),
    ("setfacl", "[-R] [{-b|-k} {-m|-x <acl_spec>} <path>]|[--set <acl_spec> <path>]", "Changes ACLs. -b removes all extended entries, -k the default ones, -x those given; -m merges, and --set replaces."),
    ("setfattr", "{-n name [-v value] | -x name} <path>", "Sets an extended attribute, or with -x removes it. A value is text, 0x and hex, or 0s and base64."),
    ("setrep", "[-R] [-w] <rep> <path> ...", "Sets the number of replicas of files, at any depth. -w waits until they have it."),
    ("stat", "[format] <path> ...", "Prints facts: %a and %A permissions, %b size, %F type, %g group, %n name, %o block size, %r replicas, %u owner, %x and %X access time, %y and %Y modification time."),
    ("tail", "[-f] [-s <sleep interval>] <file>", "Prints the last kilobyte of a file. -f goes on printing, every -s milliseconds (5000)."),
    ("test", "-[defswrz] <path>", "Exits with 0 if the path is a directory, exists, is a file, has bytes, is writable, is readable, or has no bytes."),
    ("text", "[-ignoreCrc] <src> ...", "Prints files as text, be they compressed or sequence files."),
    ("touch", "[-a] [-m] [-t TIMESTAMP (yyyyMMdd:HHmmss) ] [-c] <path> ...", "Sets the access and modification times, and makes missing files unless -c is given."),
    ("touchz", "<path> ...", "Makes empty files."),
    ("truncate", "[-w] <length> <path> ...", "Cuts files to a length. -w waits until they can be written again."),
];

pub fn summary(command: &str, verbs: &[Verb]) -> String {
    let lines = verbs.iter().map(|(name, arguments, _)| format!("\t[-{name} {arguments}]\n"));
    format!(
        "Usage: howdah {command} [-D NAME=VALUE] [-conf FILE] [-fs URI]\n{}\t[-help [verb ...]]\n\t[-usage [verb ...]]\n",
        lines.collect::<String>().replace(" ]\n", "]\n")
    )
}

pub fn usage_of(command: &str, verbs: &[Verb], name: &str) -> String {
    let arguments = verbs.iter().find(|verb| verb.0 == name).map_or("", |verb| verb.1);
    format!("Usage: howdah {command} [generic options] -{name} {arguments}")
}

/// Answers a call for help, or an unknown verb, neither of which needs a cluster.
pub fn explain(
    command: &str,
    verbs: &[Verb],
    typed: &str,
    name: &str,
    topics: &Words,
) -> Option<ExitCode> {
    let find = |name: &str| verbs.iter().find(|verb| verb.0 == name);
    let unknown = |typed: &str| {
        remark!("{typed}: Unknown command");
        if find(typed).is_some() {
            remark!("Did you mean -{typed}?  This command begins with a dash.");
        }
        remark_inline!("{}", summary(command, verbs));
        Some(Failure::usage_code())
    };
    if !matches!(name, "help" | "-help" | "h" | "usage") {
        return if find(name).is_some() { None } else { unknown(typed) };
    }
    let mut text = if topics.is_empty() { summary(command, verbs) } else { String::new() };
    let all = verbs.iter().map(|verb| verb.0).filter(|_| topics.is_empty() && name != "usage");
    for topic in topics.iter().map(|topic| topic.trim_start_matches('-')).chain(all) {
        let Some((_, arguments, description)) = find(topic) else { return unknown(topic) };
        text += &match name {
            "usage" => usage_of(command, verbs, topic) + "\n",
            _ => format!("\n-{topic} {arguments} :\n  {description}\n"),
        };
    }
    // A pager may leave before the end.
    let _ = std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes());
    Some(ExitCode::SUCCESS)
}
