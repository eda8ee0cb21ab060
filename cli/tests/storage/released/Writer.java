import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Syncs a new file and an old one in a directory, and dies with both open. */
public class Writer {
  public static void main(String[] args) throws Exception {
    FileSystem fs = FileSystem.get(new Configuration());
    FSDataOutputStream[] streams = {
      fs.create(new Path(args[0], "open")), fs.append(new Path(args[0], "reopened"))
    };
    for (FSDataOutputStream stream : streams) {
      stream.writeBytes("synced\n".repeat(1000));
      stream.hsync();
    }
    Runtime.getRuntime().halt(0);
  }
}
