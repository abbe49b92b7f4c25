// The sockets that listen on a host and a port.
#pragma once

#include <string>
#include <vector>

#include "server/http/descriptor.h"

namespace sluice::server {

struct Binding {
  std::vector<Descriptor> sockets;  // one for each address of the host; they do not block
  std::string url;                  // one that works on this machine
};

// `host` is an address or a name. Port 0 takes any that is free.
Binding bind_host(const std::string& host, int port);

}  // namespace sluice::server
