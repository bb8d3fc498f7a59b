#include <reprise/distributed/distributed.h>

#include <iostream>

int main() { std::cout << reprise::distributed::world().all_reduce(1) << " ranks\n"; }
