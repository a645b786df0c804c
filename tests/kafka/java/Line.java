import com.fasterxml.jackson.databind.JsonNode;
import java.io.DataInputStream;
import java.net.Socket;
import java.nio.ByteBuffer;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.requests.RequestHeader;
import org.apache.kafka.common.requests.RequestUtils;
import org.apache.kafka.common.requests.ResponseHeader;

/** A connection that takes requests in the JSON form that Kafka generates for them. */
final class Line {
    private final Socket socket;

    Line(String address) throws Exception {
        socket = new Socket(address.split(":")[0], Integer.parseInt(address.split(":")[1]));
        socket.setSoTimeout(60_000);
        socket.setTcpNoDelay(true);
    }

    ApiMessage ask(ApiKeys key, short version, JsonNode fields) throws Exception {
        ApiMessage request = (ApiMessage) converter(key.messageType.newRequest()).getMethod("read", JsonNode.class, short.class).invoke(null, fields, version);
        RequestHeader header = new RequestHeader(key, version, "test", 7);
        ByteBuffer bytes = RequestUtils.serialize(header.data(), header.headerVersion(), request, version);
        socket.getOutputStream().write(ByteBuffer.allocate(4 + bytes.remaining()).putInt(bytes.remaining()).put(bytes).array());
        DataInputStream in = new DataInputStream(socket.getInputStream());
        ByteBuffer answer = ByteBuffer.wrap(in.readNBytes(in.readInt()));
        ResponseHeader.parse(answer, key.responseHeaderVersion(version));
        ApiMessage response = key.messageType.newResponse();
        response.read(new ByteBufferAccessor(answer), version);
        if (answer.hasRemaining()) throw new IllegalStateException(key + " " + version + " has bytes left over");
        return response;
    }

    static JsonNode json(ApiMessage message, short version) throws Exception {
        return (JsonNode) converter(message).getMethod("write", message.getClass(), short.class).invoke(null, message, version);
    }

    private static Class<?> converter(ApiMessage message) throws Exception {
        return Class.forName(message.getClass().getName() + "JsonConverter");
    }
}
