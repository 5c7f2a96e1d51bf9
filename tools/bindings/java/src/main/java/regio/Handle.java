package regio;

import java.io.Closeable;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/**
 * Native memory, which only {@link #close} frees. Handles may be closed in any order, on any thread and more than once.
 * To use one that is closed throws {@link IllegalStateException}.
 */
public abstract class Handle implements Closeable {
  enum Sharing { ANY_THREADS, ONE_CALL_AT_A_TIME }

  private final Object lock = new Object();
  private final long pointer;
  private final LongConsumer free;
  private final Sharing sharing;
  private Handle kept;
  private int calls;
  private boolean closed;

  Handle(long pointer, LongConsumer free, Sharing sharing) {
    this.pointer = pointer;
    this.free = free;
    this.sharing = sharing;
  }

  /** Calls that are under way go on, and the last of them frees the memory. */
  @Override
  public final void close() {
    synchronized (lock) {
      if (!closed && calls == 0) {
        release();
      }
      closed = true;
    }
  }

  /** The only way to the pointer, which lives while {@code body} runs. */
  final <T> T get(LongFunction<T> body) {
    enter();
    try {
      return body.apply(pointer);
    } finally {
      leave();
    }
  }

  final void call(LongConsumer body) {
    get(own -> {
      body.accept(own);
      return null;
    });
  }

  /** Keeps the memory of {@code other}, closed or not, until this one's is freed. Its pointer serves during calls. */
  final long keep(Handle other) {
    try {
      other.enter();
    } catch (IllegalStateException refusal) {
      close();
      throw refusal;
    }
    synchronized (lock) { kept = other; }
    return other.pointer;
  }

  private void release() {
    free.accept(pointer);
    if (kept != null) {
      kept.leave();
    }
  }

  private void enter() {
    synchronized (lock) {
      if (closed) {
        throw new IllegalStateException("the " + getClass().getSimpleName() + " is closed");
      }
      if (calls > 0 && sharing == Sharing.ONE_CALL_AT_A_TIME) {
        throw new IllegalStateException(
            "the " + getClass().getSimpleName() + " is in a call, on another thread or around this callback");
      }
      ++calls;
    }
  }

  private void leave() {
    synchronized (lock) {
      if (--calls == 0 && closed) {
        release();
      }
    }
  }
}
