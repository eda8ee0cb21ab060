package dev.howdah.bench;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.StringWriter;
import java.util.Arrays;
import java.util.Random;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.ClientProtocol;
import org.apache.hadoop.hdfs.server.namenode.NNThroughputBenchmark;
import org.apache.hadoop.security.AnnotatedSecurityInfo;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.security.token.TokenInfo;
import org.apache.log4j.Logger;
import org.apache.log4j.SimpleLayout;
import org.apache.log4j.WriterAppender;

/**
 * Work for the stock client, a line at a time. {@code write|read|seek PATH BYTES READS} prints the
 * seconds that it took, and {@code throughput NAMENODE ARGUMENTS} NNThroughputBenchmark's
 * rate.
 */
public final class Stock {
  private static final int CHUNK = 64 << 10;
  /** Files repeat after this many bytes, a prime, so that no two chunks or blocks are alike. */
  private static final int PERIOD = 1_000_003;
  private static final byte[] CONTENT = new byte[PERIOD + CHUNK];

  private Stock() {}

  public static void main(String[] args) throws Exception {
    new Random(1).nextBytes(CONTENT);
    System.arraycopy(CONTENT, 0, CONTENT, PERIOD, CHUNK);
    SecurityUtil.setSecurityInfoProviders(new TokensEverywhere());
    Configuration conf = new HdfsConfiguration();
    FileSystem fs = FileSystem.newInstance(conf);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    try {
      for (String line; (line = input.readLine()) != null; ) {
        String[] words = line.trim().split(" +");
        String[] rest = Arrays.copyOfRange(words, 1, words.length);
        System.out.println(
            words[0].equals("throughput") ? throughput(conf, rest) : time(fs, words[0], rest));
      }
    } catch (Exception failed) {
      failed.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  private static double time(FileSystem fs, String verb, String[] args) throws IOException {
    Path path = new Path(args[0]);
    long bytes = Long.parseLong(args[1]);
    long start = System.nanoTime();
    switch (verb) {
      case "write" -> write(fs, path, bytes);
      case "read" -> read(fs, path, bytes);
      default -> seek(fs, path, bytes, Integer.parseInt(args[2]));
    }
    return (System.nanoTime() - start) / 1e9;
  }

  private static void write(FileSystem fs, Path path, long bytes) throws IOException {
    try (OutputStream out = fs.create(path)) {
      for (long at = 0; at < bytes; at += CHUNK) {
        out.write(CONTENT, (int) (at % PERIOD), CHUNK);
      }
    }
  }

  private static void read(FileSystem fs, Path path, long bytes) throws IOException {
    byte[] chunk = new byte[CHUNK];
    try (InputStream in = fs.open(path)) {
      for (long at = 0; at < bytes; at += CHUNK) {
        check(chunk, in.readNBytes(chunk, 0, CHUNK), at);
      }
    }
  }

  private static void seek(FileSystem fs, Path path, long bytes, int reads) throws IOException {
    byte[] chunk = new byte[CHUNK];
    Random random = new Random(bytes);
    try (FSDataInputStream in = fs.open(path)) {
      for (int turn = 0; turn < reads; turn++) {
        long at = random.nextLong(bytes - CHUNK);
        in.readFully(at, chunk);
        check(chunk, CHUNK, at);
      }
    }
  }

  private static void check(byte[] chunk, int length, long at) throws IOException {
    int from = (int) (at % PERIOD);
    if (!Arrays.equals(chunk, 0, length, CONTENT, from, from + CHUNK)) {
      throw new IOException("the bytes at " + at + " are wrong");
    }
  }

  /** NNThroughputBenchmark starts with a call of a protocol for which Hadoop offers no token. */
  private static final class TokensEverywhere extends AnnotatedSecurityInfo {
    @Override
    public TokenInfo getTokenInfo(Class<?> protocol, Configuration conf) {
      return super.getTokenInfo(ClientProtocol.class, conf);
    }
  }

  /** It tells its rate, and its threads' failures, only to its log. */
  private static double throughput(Configuration conf, String[] args) throws Exception {
    StringWriter log = new StringWriter();
    Logger logger = Logger.getLogger(NNThroughputBenchmark.class);
    logger.setAdditivity(false);
    logger.removeAllAppenders();
    logger.addAppender(new WriterAppender(new SimpleLayout(), log));
    Configuration direct = new Configuration(conf);
    FileSystem.setDefaultUri(direct, args[0]);
    NNThroughputBenchmark.runBenchmark(direct, Arrays.copyOfRange(args, 1, args.length));
    Matcher rate = Pattern.compile("Ops per sec: (\\S+)").matcher(log.toString());
    if (!rate.find() || log.toString().contains("ERROR - ")) {
      throw new IOException(log.toString());
    }
    return Double.parseDouble(rate.group(1));
  }
}
