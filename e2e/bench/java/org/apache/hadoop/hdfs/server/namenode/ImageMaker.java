package org.apache.hadoop.hdfs.server.namenode;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.fs.permission.PermissionStatus;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.Block;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockIdManager;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockInfo;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockInfoContiguous;
import org.apache.hadoop.hdfs.server.common.HdfsServerConstants.NamenodeRole;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;

/**
 * Adds a file of one block for each line of input to a formatted NameNode's folder, with no
 * journal. Usage: {@code ImageMaker BYTES}. After an empty line, it saves the image and prints 0.
 */
public final class ImageMaker {
  private static final short REPLICATION = 3;
  private static final PermissionStatus OWNER =
      new PermissionStatus("hdfs", "hdfs", new FsPermission((short) 0755));

  private ImageMaker() {}

  /** That of a file, counted from 1. */
  public static Block block(long number, long bytes) {
    return new Block((1L << 30) + number, bytes, 1000 + number);
  }

  public static void main(String[] args) throws Exception {
    Logger.getRootLogger().setLevel(Level.OFF);
    HdfsConfiguration conf = new HdfsConfiguration();
    NameNode.initMetrics(conf, NamenodeRole.NAMENODE);
    FSNamesystem names = FSNamesystem.loadFromDisk(conf);
    FSDirectory tree = names.getFSDirectory();
    long now = System.currentTimeMillis();
    long count = 0;
    Block last = block(0, 0);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String path; !(path = input.readLine()).isEmpty(); ) {
      String[] parts = path.substring(1).split("/");
      INodeDirectory parent = tree.getRoot();
      for (int depth = 0; depth < parts.length; depth++) {
        byte[] name = parts[depth].getBytes(StandardCharsets.UTF_8);
        INode child = parent.getChild(name, Integer.MAX_VALUE - 1);
        if (child == null) {
          long id = tree.allocateNewInodeId();
          if (depth + 1 < parts.length) {
            child = new INodeDirectory(id, name, OWNER, now);
          } else {
            last = block(++count, Long.parseLong(args[0]));
            BlockInfo[] blocks = {new BlockInfoContiguous(last, REPLICATION)};
            child = new INodeFile(id, name, OWNER, now, now, blocks, REPLICATION, 128 << 20);
          }
          parent.addChild(child);
          tree.addToInodeMap(child);
        }
        parent = child.isDirectory() ? child.asDirectory() : null;
      }
    }
    BlockIdManager ids = names.getBlockManager().getBlockIdManager();
    ids.setLastAllocatedContiguousBlockId(last.getBlockId());
    ids.setGenerationStamp(last.getGenerationStamp());
    names.getFSImage().saveNamespace(names);
    System.out.println(0);
    Runtime.getRuntime().halt(0);
  }
}
