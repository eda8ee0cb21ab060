#!/bin/bash
# Usage: HADOOP_HOME=... make.sh HOWDAH NAME
#
# Has the released binary HOWDAH write a small cluster, and packs its folders, a backup, and its
# answers to commands into NAME.tar.gz. /checkpointed is in the checkpoint and the backup, and
# /journaled only in the journal. NAME.checkpoint and NAME.token are for the test of stored tokens
# in daemons/auth, which can choose the date.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
export TZ=UTC HADOOP_USER_NAME=hdfs

dfs() { "$HOWDAH" dfs "$@"; }

# Leaves something of every kind that a namespace stores in one directory.
fill() {
  local top=/$1 name
  dfs -mkdir -p "$top/kept/inner" "$top/limited"
  seq -f '%04095g' 300 | dfs -D dfs.blocksize=1048576 -put - "$top/kept/two-blocks"
  for name in appended cut deleted moved joined second third; do
    echo "the first text of $name" | dfs -put - "$top/kept/$name"
  done
  echo 'closed once' | dfs -put - "$top/reopened"
  dfs -touchz "$top/kept/inner/empty é"
  dfs -concat "$top/kept/joined" "$top/kept/second" "$top/kept/third"
  dfs -chown -R ada:analysts "$top/kept"
  dfs -setfacl -m user:bob:r-x,default:group:analysts:rwx "$top/kept/inner"
  dfs -setfattr -n user.origin -v released "$top/kept/joined"
  "$HOWDAH" dfsadmin -setQuota 100 "$top/limited"
  "$HOWDAH" dfsadmin -setSpaceQuota 10g "$top/limited"
  "$HOWDAH" dfsadmin -allowSnapshot "$top/kept"
  dfs -createSnapshot "$top/kept" first
  echo 'and more' | dfs -appendToFile - "$top/kept/appended"
  dfs -truncate -w 9 "$top/kept/cut"
  dfs -createSnapshot "$top/kept" dropped
  dfs -rm -skipTrash "$top/kept/deleted"
  dfs -mv "$top/kept/moved" "$top/limited/"
  dfs -setrep 2 "$top/limited/moved"
  dfs -createSnapshot "$top/kept" renamed
  dfs -renameSnapshot "$top/kept" renamed second
  dfs -deleteSnapshot "$top/kept" dropped
  "$HOWDAH" login -- java -cp "$HADOOP_CONF_DIR:$("$HADOOP_HOME/bin/hadoop" classpath)" \
    "$here/Writer.java" "$top"
}

record() {
  local top=/$1 answers=$WORK/answers/$1 number=0 view line
  mkdir -p "$answers"
  {
    for view in "$top/kept" "$top/kept/.snapshot/first" "$top/kept/.snapshot/second"; do
      echo "dfs -ls -R $view"
      echo "dfs -cat $view/[a-h]* $view/inner/* $view/[j-z]*"
      echo "dfs -checksum $view/two-blocks"
      echo "dfs -getfacl $view/inner"
      echo "dfs -getfattr -d $view/joined"
    done
    echo "dfs -ls $top/kept/.snapshot"
    echo "dfs -count -q $top/kept $top/limited"
    echo "dfs -ls $top/limited"
    echo "dfs -cat $top/limited/moved $top/open $top/reopened"
  } > "$answers/commands"
  while read -ra line; do
    number=$((number + 1))
    "$HOWDAH" "${line[@]}" > "$answers/$number"
  done < "$answers/commands"
}

# `howdah local` runs each of these two steps as its command.
case ${1-} in
first-run)
  unset HADOOP_TOKEN_FILE_LOCATION
  fill checkpointed
  "$HOWDAH" login --as ada --print hdfs > "$here/$NAME.token"
  exit
  ;;
second-run)
  unset HADOOP_TOKEN_FILE_LOCATION
  until compgen -G "$WORK/backups/*.backup" > /dev/null; do sleep 0.1; done
  "$HOWDAH" dfsadmin -saveNamespace
  fill journaled
  echo 'to be or not to be' | HADOOP_USER_NAME=ada dfs -put - /user/ada/text
  HADOOP_USER_NAME=ada "$HOWDAH" run wordcount /user/ada/text /user/ada/counted
  record checkpointed
  record journaled
  "$HOWDAH" job list --all -o json > "$WORK/answers/jobs.json"
  exit
  ;;
esac

HOWDAH=$(realpath "$1") NAME=$2 WORK=$(mktemp -d)
export HOWDAH NAME WORK
trap 'rm -rf "$WORK"' EXIT
"$HOWDAH" local --dir "$WORK" -- "$here/make.sh" first-run
"$HOWDAH" local --dir "$WORK" --backup-to "$WORK/backups" -- "$here/make.sh" second-run

cd "$WORK"
packed=(answers backups data stamp)
if grep -rlF -e "$WORK" -e "$HOWDAH" -e "$here" "${packed[@]}"; then
  echo 'These files hold a path of this machine.' >&2
  exit 1
fi
checkpoints=(data/namenode-0/checkpoint-*)
cp "${checkpoints[-1]}" "$here/$NAME.checkpoint"
tar --sort=name --owner=0 --group=0 --numeric-owner -c "${packed[@]}" | gzip -9 > "$here/$NAME.tar.gz"
