package dev.howdah.bench;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.Block;
import org.apache.hadoop.hdfs.protocol.BlockListAsLongs;
import org.apache.hadoop.hdfs.protocol.DatanodeID;
import org.apache.hadoop.hdfs.protocolPB.DatanodeProtocolClientSideTranslatorPB;
import org.apache.hadoop.hdfs.security.token.block.ExportedBlockKeys;
import org.apache.hadoop.hdfs.server.common.HdfsServerConstants.NodeType;
import org.apache.hadoop.hdfs.server.common.StorageInfo;
import org.apache.hadoop.hdfs.server.datanode.DataNodeLayoutVersion;
import org.apache.hadoop.hdfs.server.namenode.ImageMaker;
import org.apache.hadoop.hdfs.server.protocol.BlockReportContext;
import org.apache.hadoop.hdfs.server.protocol.DatanodeProtocol;
import org.apache.hadoop.hdfs.server.protocol.DatanodeRegistration;
import org.apache.hadoop.hdfs.server.protocol.DatanodeStorage;
import org.apache.hadoop.hdfs.server.protocol.NamespaceInfo;
import org.apache.hadoop.hdfs.server.protocol.SlowDiskReports;
import org.apache.hadoop.hdfs.server.protocol.SlowPeerReports;
import org.apache.hadoop.hdfs.server.protocol.StorageBlockReport;
import org.apache.hadoop.hdfs.server.protocol.StorageReport;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.util.VersionInfo;

/**
 * DataNodes with no disks. Given the line {@code NAMENODE BLOCKS NODES BYTES}, they register with
 * Apache's NameNode and report the blocks of {@link ImageMaker}. It prints 0 when they have.
 */
public final class Reporter {
  private static final int REPORTING_AT_ONCE = 8;
  private static final long CAPACITY = 1L << 50;

  private Reporter() {}

  public static void main(String[] args) throws Exception {
    String[] words = new BufferedReader(new InputStreamReader(System.in)).readLine().split(" ");
    DatanodeProtocol nameNode =
        new DatanodeProtocolClientSideTranslatorPB(
            NetUtils.createSocketAddr(words[0]), new HdfsConfiguration());
    NamespaceInfo namespace = nameNode.versionRequest();
    int nodes = Integer.parseInt(words[2]);
    List<Callable<Void>> reports = new ArrayList<>();
    for (int index = 0; index < nodes; index++) {
      int node = index;
      long blocks = Long.parseLong(words[1]);
      long bytes = Long.parseLong(words[3]);
      reports.add(() -> report(nameNode, namespace, node, blocksOn(node, nodes, blocks, bytes)));
    }
    try {
      for (Future<Void> done : Executors.newFixedThreadPool(REPORTING_AT_ONCE).invokeAll(reports)) {
        done.get();
      }
      System.out.println(0);
    } catch (Exception failed) {
      failed.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  private static BlockListAsLongs blocksOn(int node, int nodes, long blocks, long bytes) {
    BlockListAsLongs.Builder list = BlockListAsLongs.builder();
    for (long base = node; base - 2 <= blocks; base += nodes) {
      for (long number = Math.max(base - 2, 1); number <= Math.min(base, blocks); number++) {
        Block block = ImageMaker.block(number, bytes);
        list.add(new BlockListAsLongs.BlockReportReplica(block));
      }
    }
    return list.build();
  }

  private static Void report(
      DatanodeProtocol nameNode, NamespaceInfo namespace, int node, BlockListAsLongs blocks)
      throws IOException {
    String name = "simulated-" + node;
    StorageInfo stamp =
        new StorageInfo(
            DataNodeLayoutVersion.getCurrentLayoutVersion(),
            namespace.getNamespaceID(),
            namespace.getClusterID(),
            namespace.getCTime(),
            NodeType.DATA_NODE);
    DatanodeID id = new DatanodeID("127.0.0.1", "localhost", name, node + 1, 0, 0, 0);
    DatanodeRegistration registration =
        nameNode.registerDatanode(
            new DatanodeRegistration(id, stamp, new ExportedBlockKeys(), VersionInfo.getVersion()));
    registration.setNamespaceInfo(namespace);
    DatanodeStorage storage = new DatanodeStorage("DS-" + name);
    StorageReport[] usage = {new StorageReport(storage, false, CAPACITY, 0, CAPACITY, 0, 0)};
    nameNode.sendHeartbeat(
        registration, usage, 0, 0, 0, 0, 0, null, false,
        SlowPeerReports.EMPTY_REPORT, SlowDiskReports.EMPTY_REPORT);
    nameNode.blockReport(
        registration,
        namespace.getBlockPoolID(),
        new StorageBlockReport[] {new StorageBlockReport(storage, blocks)},
        new BlockReportContext(1, 0, node + 1, 0));
    return null;
  }
}
