// Usage: Calls SECONDS CASE... Most cases use that much CPU time. `line:` marks a line that tests look for.
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.LongUnaryOperator;
import javax.tools.ToolProvider;

public class Calls {
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static volatile long sink;
    static double seconds;

    static void repeat(Runnable work) {
        long end = CLOCK.getCurrentThreadCpuTime() + (long) (seconds * 1e9);
        while (CLOCK.getCurrentThreadCpuTime() < end)
            work.run();
    }

    static long spin(long turns) {
        long x = sink; for (long i = 0; i < turns; i += 1 + (x & 1)) x = x * x + i; return x; // line: spin
    }

    static long inlined(long turns) {
        return spin(turns); // line: inlined
    }

    static void heavy() {
        sink = inlined(3000); // line: heavy
    }

    static void light() {
        // A gap of more than seven lines has a longer form in the table of lines.
        sink = 1;








        sink = inlined(1000); // line: light
    }

    static void ratio() {
        repeat(() -> {
            // Under an emulator that counts instructions, rounds of one length could keep step with the samples.
            sink = spin((long) (4000 * Math.random()));
            for (int i = 0; i < 100; i++) {
                heavy();
                light();
            }
        });
    }

    // Spends its time entering and leaving methods, through a call that has too many targets to be inlined.
    static void tiny() {
        LongUnaryOperator[] targets = { x -> x + 1, x -> x * 3, x -> x ^ 5, x -> Long.rotateLeft(x, 7) };
        repeat(() -> callEach(targets));
    }

    static void callEach(LongUnaryOperator[] targets) {
        long x = sink;
        for (int i = 0; i < 20000; i++)
            x = targets[i & 3].applyAsLong(x);
        sink = x;
    }

    static void copies() {
        byte[] from = new byte[1 << 16], to = new byte[1 << 16];
        repeat(() -> {
            for (int i = 0; i < 200; i++)
                copy(from, to);
        });
    }

    static void copy(byte[] from, byte[] to) {
        System.arraycopy(from, 0, to, 0, from.length);
    }

    // In jni.c. It reads /dev/zero, and calls calledBack().
    static native void throughC();

    static void calledBack() {
        sink = spin(20000);
    }

    static void jni() {
        System.loadLibrary("calls_jni");
        repeat(Calls::throughC);
    }

    static class Shape {
        long turns() {
            return 10;
        }
    }

    static class LateShape extends Shape {
        long turns() {
            return 20;
        }
    }

    static void assumesOneShape(Shape shape, Runnable inside) {
        sink = shape.turns();
        inside.run(); // line: deoptimised
        sink = shape.turns();
    }

    static void afterDeoptimising() {
        try {
            Class.forName("Calls$LateShape").getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
        repeat(() -> sink = spin(100000));
    }

    // Loading a second shape throws away the code of a method that is still on the stack.
    static void deoptimised() {
        Runnable[] others = { () -> sink = 1, () -> sink = 2, () -> sink = 3, Calls::afterDeoptimising };
        Shape shape = new Shape();
        for (int i = 0; i <= 300000; i++)
            assumesOneShape(shape, others[i < 300000 ? i % 3 : 3]);
    }

    // Copies of this are loaded under the names Plugin0 and Plugin1. Each has a caller of its own.
    static class Loader extends ClassLoader {
        Runnable load(char digit) throws Exception {
            byte[] code = Files.readAllBytes(Path.of(System.getProperty("java.class.path"), "PluginN.class"));
            code = new String(code, "ISO-8859-1").replace("PluginN", "Plugin" + digit).getBytes("ISO-8859-1");
            var constructor = defineClass(null, code, 0, code.length).getDeclaredConstructor();
            constructor.setAccessible(true);
            return (Runnable) constructor.newInstance();
        }
    }

    static void usePlugin(char digit) {
        try {
            Runnable plugin = new Loader().load(digit);
            for (int i = 0; i < 3000; i++)
                plugin.run();
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    static void first() {
        usePlugin('0');
    }

    static void second() {
        usePlugin('1');
    }

    static void unloading() {
        for (int i = 0; i < 4; i++) {
            first();
            System.gc();
            second();
            System.gc();
        }
        if (ManagementFactory.getClassLoadingMXBean().getUnloadedClassCount() < 4)
            throw new IllegalStateException("the plugins were not unloaded");
    }

    static void onVirtualThread() {
        for (int i = 0; i < 500; i++) {
            Thread.yield();
            sink = spin(100000);
        }
    }

    static void virtual() throws Exception {
        var pool = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        pool.submit(Calls::onVirtualThread).get();
    }

    // A large program that keeps the JIT busy: javac, again and again on a file.
    static void compiling() {
        String[] arguments = { "-d", System.getProperty("java.io.tmpdir"), System.getProperty("source") };
        repeat(() -> ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments));
    }

    static void ready() {
        System.out.println("ready");
    }

    public static void main(String[] arguments) throws Exception {
        seconds = Double.parseDouble(arguments[0]);
        for (int i = 1; i < arguments.length; i++)
            Calls.class.getDeclaredMethod(arguments[i]).invoke(null);
    }
}

class PluginN implements Runnable {
    static volatile long sink;

    public void run() {
        long x = sink;
        for (long i = 0; i < 2000; i++)
            x = x * x + i;
        sink = x;
    }
}
