import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** BusErrors FILE INDEX SCRATCH: reads a file past the loss of the index, then faults by itself. */
class BusErrors {
    static void cut(Path path) throws Exception {
        try (FileChannel channel = FileChannel.open(path, StandardOpenOption.WRITE)) {
            channel.truncate(0);
        }
    }

    public static void main(String[] args) throws Exception {
        Path file = Path.of(args[0]), scratch = Path.of(args[2]);

        System.out.println(Files.readString(file));
        cut(Path.of(args[1]));
        System.out.println(Files.readString(file));

        Files.write(scratch, new byte[4096]);
        MappedByteBuffer mapping =
            FileChannel.open(scratch).map(FileChannel.MapMode.READ_ONLY, 0, 4096);
        cut(scratch);
        try {
            // The JVM throws some time after the fault.
            while (true)
                Files.write(scratch.resolveSibling("byte"), new byte[] {mapping.get(0)});
        } catch (InternalError error) {
            System.out.println("the JVM caught its own fault");
        }
    }
}
