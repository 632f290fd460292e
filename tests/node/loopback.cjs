// Preloaded into a server that would listen on every interface, to keep it on a free loopback port.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    const { address, port } = this.address();
    console.log(`bound to ${address}:${port}`);
  });
};
